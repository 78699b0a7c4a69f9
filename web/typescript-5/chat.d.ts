import "./index.js";

export * from "../dist/chat.js";
