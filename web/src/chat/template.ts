// Turns messages into the text that the model continues.
import { Template } from "@huggingface/jinja";

import { about } from "../base/errors.js";
import type { ChatMessage, ChatRequest } from "./openai.js";

/** Templates know neither OpenAI's newer name for the system, nor text in parts. */
function plain({ role, content, name }: ChatMessage): object {
  return {
    role: role === "developer" ? "system" : role,
    content: typeof content === "string" ? content : content.map(({ text }) => text).join("\n"),
    ...(name ? { name } : {}),
  };
}

export type Render = (request: ChatRequest) => string;

export function compileTemplate(source: string | undefined, specialTokens: object): Render {
  if (typeof source !== "string") {
    throw new Error(
      'the model has no chat template in chat_template.jinja or tokenizer_config.json; the option "chatTemplate" gives one',
    );
  }
  let template: Template;
  try {
    template = new Template(source);
  } catch (error) {
    throw about("cannot read the chat template", error);
  }
  return ({ messages, chat_template_kwargs: extra }) => {
    try {
      return template.render({
        ...specialTokens,
        add_generation_prompt: true,
        ...extra,
        messages: messages.map(plain),
      });
    } catch (error) {
      throw about("the chat template has refused the messages", error);
    }
  };
}
