import { createPublicKey, type JsonWebKey, type KeyObject } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { type AgentCard, canonicalizeAgentCard } from '@a2a-js/sdk';
import { isLegacyAgentCard } from '@a2a-js/sdk/compat/v0_3/client';
import { base64url, type FlattenedJWSInput, flattenedVerify } from 'jose';
import { stringify } from 'safe-stable-stringify';
import { A2AConfigError, messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import { jsonOrText } from './http.js';
import type { ClientSettings } from './options.js';
import { unusable } from './setbacks.js';

const MAX_SIGNATURES = 16;

async function trustedKeys({ cardKey, cardKeyFile }: ClientSettings): Promise<KeyObject[]> {
  try {
    const given = cardKeyFile ? new TextDecoder().decode(await readFile(cardKeyFile)) : cardKey;
    const parsed = typeof given === 'string' ? jsonOrText(given) : given;
    if (typeof parsed === 'string') return [createPublicKey(parsed)];
    const keys = [propertyOf(parsed, 'keys') ?? parsed].flat();
    return keys.map((key) => createPublicKey({ key: key as JsonWebKey, format: 'jwk' }));
  } catch (error) {
    throw new A2AConfigError(
      `${cardKeyFile ?? 'cardKey'} is not a public key as PEM, JWK or JWKS: ${messageOf(error)}`,
    );
  }
}

/**
 * Throws unless a trusted key has signed all of the card that is read. A key that the card points
 * to (`jku`) proves nothing, and is never fetched. The SDK's own verifier writes to stdout.
 */
export async function verifyCard(given: unknown, settings: ClientSettings): Promise<void> {
  const keys = await trustedKeys(settings);
  const { signatures, ...signed } = isObject(given) ? given : {};
  const entries = Array.isArray(signatures) ? signatures.slice(0, MAX_SIGNATURES) : [];
  // The canonical form of 1.0 has no place for the URL of a 0.3 card, and would leave it unsigned.
  const canonical = isLegacyAgentCard(given)
    ? stringify(signed)
    : canonicalizeAgentCard(given as AgentCard);
  const payload = base64url.encode(canonical);
  const checks = entries.flatMap((entry: FlattenedJWSInput) =>
    keys.map((key) => flattenedVerify({ ...entry, payload }, key)),
  );
  await Promise.any(checks).catch(() => {
    const problem =
      entries.length === 0
        ? 'is not signed, although a key to trust was given'
        : 'has no valid signature by the trusted key; it was changed, or signed by another';
    throw unusable(`the Agent Card of ${settings.cardUrl.origin} ${problem}`, 'CARD_NOT_TRUSTED');
  });
}
