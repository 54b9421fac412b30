/** `a2a-troupe/testing`. See docs/test-kit.md. */
export type { StepView } from '../machines/step-view.js';
export { crashAtEveryStep, type CrashOptions } from './crashes/crash-at-every-step.js';
export { type CrashPoint, type CrashReport, CrashTestError } from './crashes/report.js';
export type { TestOptions } from './options.js';
export type { TaskReport } from './task-report.js';
export { type TestAgent, testAgent, type TestCaller } from './test-agent.js';
