import { createPrivateKey, createPublicKey, type KeyObject } from 'node:crypto';
import {
  type AgentCard,
  CARD_KEYS_PATH,
  type CardSignature,
} from '../../machines/protocol/agent-card.js';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { readKeyFile } from '../auth/key-file.js';

export interface CardSigner {
  /** As a JWK. */
  publicKey: object;
  sign(card: AgentCard, baseUrl: string): Promise<AgentCard>;
}

const ALGORITHMS: Record<string, string> = {
  prime256v1: 'ES256',
  secp384r1: 'ES384',
  secp521r1: 'ES512',
  ed25519: 'EdDSA',
  rsa: 'RS256',
};

const MIN_RSA_BITS = 2048;

function privateKeyIn(text: string): { key: KeyObject; kid?: unknown } {
  if (!text.trimStart().startsWith('{')) return { key: createPrivateKey(text) };
  const jwk = JSON.parse(text);
  return { key: createPrivateKey({ key: jwk, format: 'jwk' }), kid: jwk.kid };
}

export async function cardSignerOf(path: string): Promise<CardSigner> {
  const { key, kid: ownKid } = await readKeyFile(
    { flag: 'card-signing-key', path, holds: 'an unencrypted private key, as PEM or JWK' },
    privateKeyIn,
  );
  const { namedCurve, modulusLength = MIN_RSA_BITS } = key.asymmetricKeyDetails ?? {};
  const alg = ALGORITHMS[namedCurve ?? key.asymmetricKeyType ?? ''];
  if (!alg || modulusLength < MIN_RSA_BITS) {
    throw new A2AConfigError(
      `--card-signing-key ${path} must be a P-256, P-384, P-521 or Ed25519 key, ` +
        `or an RSA key of ${MIN_RSA_BITS} bits or more`,
    );
  }
  const [jose, forms] = await Promise.all([import('jose'), import('./canonical-forms.js')]);
  const jwk = await jose.exportJWK(createPublicKey(key));
  const kid =
    typeof ownKid === 'string' && ownKid ? ownKid : await jose.calculateJwkThumbprint(jwk);
  return {
    publicKey: { ...jwk, kid, alg, use: 'sig' },
    async sign(card, baseUrl) {
      const header = { alg, typ: 'JOSE', kid, jku: baseUrl + CARD_KEYS_PATH };
      const all = { [forms.SPECIFIED_FORM]: forms.specifiedForm(card), ...forms.sdkForms(card) };
      // A verifier takes any one signature that fits its own form of the card.
      const signing = Object.entries(all).map(async ([form, text]): Promise<CardSignature> => {
        const signed = await new jose.FlattenedSign(Buffer.from(text))
          .setProtectedHeader({ ...header, [forms.FORM_PARAMETER]: form })
          .sign(key);
        return { protected: signed.protected ?? '', signature: signed.signature };
      });
      return { ...card, signatures: await Promise.all(signing) };
    },
  };
}
