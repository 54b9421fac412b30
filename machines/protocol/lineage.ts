/** The outfitter-task/v1 extension: where a task stands among the tasks of other servers. */

export const OUTFITTER_URI =
  'https://github.com/ai-outfitter/channels/a2a-extensions/outfitter-task/v1';

/** The key of the payload in message and task metadata. */
export const OUTFITTER_KEY = 'outfitter-task/v1';

/** A task's identity across servers, which its id alone is not. */
export type TaskLocator = {
  agentInterface: string;
  protocolBinding: string;
  protocolVersion: string;
  tenant?: string;
  taskId: string;
};

/** Links are data: they grant no access and cause no fetch. */
export type Lineage = {
  /** The piece of work, across servers, that the task belongs to. */
  ticketRunId?: string;
  task?: TaskLocator;
  parent?: TaskLocator;
  retryOf?: TaskLocator;
  supersedes?: TaskLocator;
  policyDigest?: string;
  evidence?: string[];
  idempotency?: { messageId?: string; scope?: string };
};

/** The lineage of a task on this server, which knows its own locator. */
export type OwnLineage = Lineage & { task: TaskLocator };
