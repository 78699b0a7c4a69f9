import { pipeline } from "@huggingface/transformers";

import { embedWith } from "./tasks.js";

export default () => embedWith(pipeline);
