export const KEEP_STEPS_URI = 'urn:a2a-troupe:keep-steps:v1';
export const IDEMPOTENT_SEND_URI = 'urn:a2a-troupe:idempotent-send:v1';
