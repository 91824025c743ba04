// The panels that examine a whole pass, and the colours that the graph's edges share with them.

import { findingsPanel } from "./findings.js";
import { flowPanel, sizeColour } from "./flow.js";
import { memoryPanel } from "./memory.js";

export const analysisPanels = [findingsPanel, flowPanel, memoryPanel];
export const flowColour = sizeColour;
