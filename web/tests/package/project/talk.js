/** Throws unless the scripted model says its text, and keeps to a schema, whose script comes only then. */
export async function talk(Chat, folder, withSchema = true) {
  const chat = await Chat.load(folder, { backend: "cpu", threads: 1, cache: false });
  const expect = async (text, request) => {
    const { choices } = await chat.completions.create({ messages: [{ role: "user", content: "Hi" }], ...request });
    if (choices[0].message.content !== text) throw new Error(`the chat has said ${choices[0].message.content}`);
  };
  await expect("Hi there, 😀é!");
  const response_format = { type: "json_schema", json_schema: { schema: { const: [1] } } };
  if (withSchema) await expect("[1]", { response_format });
  chat.release();
}
