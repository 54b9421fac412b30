import { fromLangGraph } from 'a2a-troupe';
import { noteInFile, toolGraph } from './graph.js';

export default fromLangGraph(toolGraph(noteInFile).compile());
