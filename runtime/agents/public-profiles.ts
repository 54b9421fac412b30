export { defineProfile, type Profile, type ProfileOptions } from './profile/profile.js';
export { defineTool, type Tool, type ToolContext } from './profile/tool.js';
export { approvalRequest } from './subagents/approval.js';
