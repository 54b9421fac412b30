/** The texts that a card's signature can be over. The specification and its SDKs disagree. */
import { canonicalizeAgentCard, AgentCard as SdkCard } from '@a2a-js/sdk';
import { stringify } from 'safe-stable-stringify';
import { propertyOf } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';

/** The parameter of a signature's protected header in which a Troupe server names its form. */
export const FORM_PARAMETER = 'canonicalization';
export const SPECIFIED_FORM = 'a2a-1.0';

/** What a2a.proto marks as required, with its defaults, by the field that holds the message. */
const REQUIRED: Record<string, object> = {
  card: {
    name: '',
    description: '',
    version: '',
    supportedInterfaces: [],
    capabilities: {},
    defaultInputModes: [],
    defaultOutputModes: [],
    skills: [],
  },
  supportedInterfaces: { url: '', protocolBinding: '', protocolVersion: '' },
  provider: { url: '', organization: '' },
  skills: { id: '', name: '', description: '', tags: [] },
  apiKeySecurityScheme: { location: '', name: '' },
  httpAuthSecurityScheme: { scheme: '' },
  oauth2SecurityScheme: { flows: {} },
  openIdConnectSecurityScheme: { openIdConnectUrl: '' },
  authorizationCode: { authorizationUrl: '', tokenUrl: '', scopes: {} },
  clientCredentials: { tokenUrl: '', scopes: {} },
  deviceCode: { deviceAuthorizationUrl: '', tokenUrl: '', scopes: {} },
};

/** Fields whose keys are their author's own, at any depth. */
const FREE_FORM = ['params', 'schemes', 'scopes'];

/** Puts back the required fields that ProtoJSON leaves out: all, or those that `written` has. */
function withRequired(value: unknown, holder: string, written: unknown): unknown {
  const writtenAt = (key: string | number): unknown => propertyOf(written, String(key));
  if (Array.isArray(value)) return value.map((one, at) => withRequired(one, holder, writtenAt(at)));
  if (!isObject(value) || FREE_FORM.includes(holder)) return value;
  const required = Object.entries(REQUIRED[holder] ?? {}).filter(
    ([key]) => written === undefined || writtenAt(key) !== undefined,
  );
  const fields = Object.entries(value).map(([key, one]) => [
    key,
    withRequired(one, holder === 'securitySchemes' ? 'scheme' : key, writtenAt(key)),
  ]);
  return Object.fromEntries([...required, ...fields]);
}

/** Section 8.4.1, which keeps a required field or an entry of a map even if it is empty. */
export function specifiedForm(card: object, written?: object): string {
  const protoJson = SdkCard.toJSON({ ...SdkCard.fromJSON(card), signatures: [] });
  return stringify(withRequired(protoJson, 'card', written)) ?? '';
}

/** A double as Python writes it: `1.0`, `1e-05`, `1e+16`. */
function pythonNumber(value: number): string {
  const size = Math.abs(value);
  const isPlain = size === 0 || (size >= 1e-4 && size < 1e16);
  if (!isPlain)
    return value.toExponential().replace(/(e[+-])(\d)$/, (_, sign, digit) => `${sign}0${digit}`);
  return Number.isInteger(value) ? value.toFixed(1) : String(value);
}

const asciiOnly = (text: string): string =>
  text.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** Both SDKs drop all that is empty, so their forms leave a requirement without scopes unsigned. */
export function sdkForms(card: object): Record<'a2a-js' | 'a2a-python', string> {
  // Its type asks for the SDK's internal form, of which it would leave `securitySchemes` out.
  const js = canonicalizeAgentCard(card as SdkCard);
  const python = js.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*/g, (token) =>
    token.startsWith('"') ? asciiOnly(token) : pythonNumber(Number(token)),
  );
  return { 'a2a-js': js, 'a2a-python': python };
}
