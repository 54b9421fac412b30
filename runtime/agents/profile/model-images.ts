import type { LanguageModelMiddleware } from 'ai';

type Call = Parameters<NonNullable<LanguageModelMiddleware['transformParams']>>[0];
type Message = Call['params']['prompt'][number];
type ToolMessage = Extract<Message, { role: 'tool' }>;
type UserContent = Extract<Message, { role: 'user' }>['content'];

/** The providers whose API takes an image in a tool's result. */
const TAKES_IMAGES = /^(anthropic|google|amazon-bedrock)\b|^(openai|azure)\.responses$/;

function withImagesAfter(message: ToolMessage): Message[] {
  const images: UserContent = [];
  const content = message.content.map((part): ToolMessage['content'][number] => {
    if (part.type !== 'tool-result' || part.output.type !== 'content') return part;
    const lines = part.output.value.map((piece) => {
      if (piece.type === 'text') return piece.text;
      if (piece.type !== 'image-data') return JSON.stringify(piece);
      images.push(
        { type: 'text', text: `From the result of ${part.toolName} (${part.toolCallId}):` },
        { type: 'file', data: piece.data, mediaType: piece.mediaType },
      );
      return `[${piece.mediaType}: see the next user message]`;
    });
    return { ...part, output: { type: 'text', value: lines.join('\n') } };
  });
  const results = { ...message, content };
  return images.length > 0 ? [results, { role: 'user', content: images }] : [results];
}

/**
 * Chat Completions takes only text from a tool, so an image would go as base64 for the model to
 * read. This shows it in a user message after the results. The history keeps it in the result.
 */
export const toolImages: LanguageModelMiddleware = {
  specificationVersion: 'v3',
  async transformParams({ params, model }) {
    if (TAKES_IMAGES.test(model.provider)) return params;
    const prompt = params.prompt.flatMap((message) =>
      message.role === 'tool' ? withImagesAfter(message) : [message],
    );
    return { ...params, prompt };
  },
};
