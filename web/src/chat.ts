/**
 * Chat in the shape of OpenAI's chat completions, over Kiln's own API.
 * @module kiln-onnx/chat
 */
export { Chat, type ChatOptions, type Completions, type RequestOptions } from "./chat/chat.js";
export type { ChatDType } from "./chat/layout.js";
export type * from "./chat/openai.js";
