/** A retry that keeps the finished steps of a failed task. A resumable agent's card declares it. */
export const KEEP_STEPS_URI = 'urn:a2a-troupe:keep-steps:v1';

/** A message that is sent again under its id runs once. The card declares it while dedupe is on. */
export const IDEMPOTENT_SEND_URI = 'urn:a2a-troupe:idempotent-send:v1';

/** The key, in a message's metadata, that names the question which the message answers. */
export const ANSWERS_URI = 'urn:a2a-troupe:answers:v1';

/** The key that gives a question's part the role that it is for, and an answer who gave it. */
export const APPROVER_URI = 'urn:a2a-troupe:approver:v1';

/** The key, in the metadata of a parent's message, that marks those who may not approve its work. */
export const ON_BEHALF_URI = 'urn:a2a-troupe:on-behalf:v1';
