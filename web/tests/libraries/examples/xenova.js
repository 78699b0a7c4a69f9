import { pipeline } from "@xenova/transformers";

import { embedWith } from "./tasks.js";

export default () => embedWith(pipeline);
