import { createPublicKey, type JsonWebKey, type KeyObject } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { isLegacyAgentCard } from '@a2a-js/sdk/compat/v0_3/client';
import { base64url, decodeProtectedHeader, type FlattenedJWSInput, flattenedVerify } from 'jose';
import { stringify } from 'safe-stable-stringify';
import type { AgentCard } from '../../machines/protocol/agent-card.js';
import { A2AConfigError, messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import {
  FORM_PARAMETER,
  sdkForms,
  SPECIFIED_FORM,
  specifiedForm,
} from '../card/canonical-forms.js';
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

function formNamedBy(entry: object): unknown {
  try {
    return decodeProtectedHeader(entry)[FORM_PARAMETER];
  } catch {
    return undefined; // verifying it will fail too
  }
}

/** The texts that a signature may be over. */
function formsOf(given: unknown, card: AgentCard): (entry: object) => string[] {
  const { signatures: _, ...written } = isObject(given) ? given : {};
  // The forms of 1.0 have no place for the URL of a 0.3 card, and would leave it unsigned.
  if (isLegacyAgentCard(given)) return () => [stringify(written)];
  const specified = specifiedForm(card);
  const sdks = sdkForms(written);
  const others = [specifiedForm(card, written), stringify(written), ...Object.values(sdks)];
  return (entry) => {
    const named = formNamedBy(entry);
    // A server that signs in several forms is held to the one that covers everything.
    if (named === SPECIFIED_FORM) return [specified];
    return Object.hasOwn(sdks, String(named)) ? [] : [...new Set([specified, ...others])];
  };
}

/**
 * Throws unless a trusted key has signed `given`, from which `card` was read. A key that the card
 * points to (`jku`) proves nothing, and is never fetched. The SDK's own verifier writes to stdout.
 */
export async function verifyCard(
  given: unknown,
  card: AgentCard,
  settings: ClientSettings,
): Promise<void> {
  const keys = await trustedKeys(settings);
  const signatures = propertyOf(given, 'signatures');
  const entries = Array.isArray(signatures) ? signatures.slice(0, MAX_SIGNATURES) : [];
  const formsFor = formsOf(given, card);
  const checks = entries.flatMap((entry: FlattenedJWSInput) =>
    formsFor(entry).flatMap((form) =>
      keys.map((key) => flattenedVerify({ ...entry, payload: base64url.encode(form) }, key)),
    ),
  );
  await Promise.any(checks).catch(() => {
    const problem =
      entries.length === 0
        ? 'is not signed, although a key to trust was given'
        : 'has no valid signature by the trusted key; it was changed, or signed by another';
    throw unusable(`the Agent Card of ${settings.endpoint.origin} ${problem}`, 'CARD_NOT_TRUSTED');
  });
}
