export { acpAgent, type AcpOptions } from './acp/agent.js';
export { fromExecutor } from './executor/agent.js';
export { fromLangGraph } from './langgraph/agent.js';
