import { pipeline } from "@huggingface/transformers";

import { transcribeWith } from "./tasks.js";

export default () => transcribeWith(pipeline);
