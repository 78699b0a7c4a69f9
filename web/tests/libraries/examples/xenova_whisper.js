import { pipeline } from "@xenova/transformers";

import { transcribeWith } from "./tasks.js";

export default () => transcribeWith(pipeline);
