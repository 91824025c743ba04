// The entry point of `step_backward`.

import { widgetOf } from "./notebook.js";
import { STEPPER } from "./parts.js";

export default widgetOf(STEPPER);
