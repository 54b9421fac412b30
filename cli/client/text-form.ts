/** The text format: one `Label: value` a line, and content as a block that a blank line closes. */
import {
  type Artifact,
  type Part,
  stateName,
  type Task,
  type TaskState,
} from '../../machines/protocol/a2a.js';
import type { AgentCard } from '../../machines/protocol/agent-card.js';
import type { ApprovalAnswer } from '../../machines/protocol/approvals.js';
import { APPROVER_URI } from '../../machines/protocol/extensions.js';
import { schemeName } from '../../transport/client/card-terms.js';
import { lastWordOf } from '../../transport/client/outcome.js';
import { isStructured } from '../../transport/client/structured.js';
import { jsonOrText } from '../../transport/client/http.js';

/** A value cannot add lines of its own. */
export function field(label: string, value: string | number | undefined): string {
  return value === undefined || value === ''
    ? ''
    : `${label}: ${String(value).replace(/\s*[\r\n]\s*/g, ' ')}\n`;
}

export const block = (label: string, content: string): string =>
  `${label}:\n${content.replace(/\n$/, '')}\n\n`;

/** A part that is not text. A file is described, and its bytes are left to `-o json`. */
export function partText({ data, raw, url, filename = 'unnamed', mediaType }: Part): string {
  if (data !== undefined) return block('Data', JSON.stringify(data, null, 2));
  const where = url ?? `${Buffer.byteLength(raw ?? '', 'base64')} bytes`;
  return field('File', [filename, mediaType, where].filter(Boolean).join(', '));
}

/** The text as one block, then the other parts. */
export function partsText(label: string, parts: Part[], between = '\n'): string {
  const text = parts.flatMap((part) => part.text ?? []).join(between);
  const others = parts.filter((part) => part.text === undefined);
  return (text && block(label, text)) + others.map(partText).join('');
}

/** A structured result may travel as bytes, but it is data. */
export function shownParts(artifact: Artifact): Part[] {
  return artifact.parts.map((part) =>
    isStructured(artifact) && part.raw !== undefined
      ? { data: jsonOrText(Buffer.from(part.raw, 'base64').toString()) as Part['data'] }
      : part,
  );
}

export interface Ids {
  taskId?: string;
  contextId?: string;
  state?: TaskState;
}

export const idsOf = ({ id, contextId, status }: Task): Ids => ({
  taskId: id,
  contextId,
  state: status.state,
});

export function idsText({ taskId, contextId, state }: Ids): string {
  return (
    field('Task ID', taskId) +
    field('Context ID', contextId) +
    field('State', state && stateName(state))
  );
}

export function answerText({ by, at, role, approved }: ApprovalAnswer): string {
  const verdict = approved ? 'Approved' : 'Denied';
  return field(approved === undefined ? 'Answered' : verdict, `by ${by} as ${role} at ${at}`);
}

export function taskText(task: Task, { withHistory = false } = {}): string {
  const history = withHistory ? (task.history ?? []) : [];
  const answer = task.metadata?.[APPROVER_URI] as ApprovalAnswer | undefined;
  const said = task.artifacts ? task.status.message : lastWordOf(task);
  return [
    ...history.map(({ role, parts }) => partsText(role === 'ROLE_USER' ? 'User' : 'Agent', parts)),
    ...(task.artifacts ?? []).map(
      (one) =>
        field('Artifact', one.name ?? one.artifactId) + partsText('Text', shownParts(one), ''),
    ),
    partsText('Message', said?.parts ?? []),
    answer ? answerText(answer) : '',
    idsText(idsOf(task)),
  ].join('');
}

export function cardText(card: AgentCard, signature: string): string {
  const { streaming, pushNotifications, extendedAgentCard, extensions = [] } = card.capabilities;
  const yes = (able?: boolean): string => (able ? 'yes' : 'no');
  return [
    field('Name', card.name),
    field('Description', card.description),
    field('Version', card.version),
    field('Provider', card.provider?.organization),
    field('Documentation', card.documentationUrl),
    ...card.supportedInterfaces.map((one) =>
      field('Interface', `${one.protocolBinding} ${one.protocolVersion} ${one.url}`),
    ),
    field('Streaming', yes(streaming)),
    field('Push notifications', yes(pushNotifications)),
    field('Extended card', yes(extendedAgentCard)),
    ...extensions.map((one) => field('Extension', one.uri + (one.required ? ' (required)' : ''))),
    ...Object.entries(card.securitySchemes ?? {}).map(([name, scheme]) =>
      field('Security scheme', `${name} (${schemeName(scheme)})`),
    ),
    field('Input modes', card.defaultInputModes.join(', ')),
    field('Output modes', card.defaultOutputModes.join(', ')),
    ...card.skills.map(({ id, name, description }) =>
      field('Skill', [name || id, description].filter(Boolean).join(': ')),
    ),
    field('Signature', signature),
  ].join('');
}
