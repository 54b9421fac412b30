import { channel } from 'node:diagnostics_channel';

/**
 * Carries each call's actor, before it starts, to `troupe serve --inspect`. A channel is found by
 * its name, so this works even when an agent has its own copy of this package.
 */
export const clientActors = channel('a2a-troupe:client-actor');
