// The entry point in a notebook: makes a `Host` of the widget's model, and mounts the viewer on it.

/** @import { AnyModel, RenderProps } from "@anywidget/types" */
/** @import { Host } from "./types.js" */

import { STEPPER } from "./parts.js";
import { createNotice, createViewer } from "./viewer.js";

/**
 * @param {AnyModel} model
 * @param {string} event
 * @param {(message: any) => void} listener
 * @param {AbortSignal} signal
 */
function listen(model, event, listener, signal) {
  model.on(event, listener);
  signal.addEventListener("abort", () => model.off(event, listener));
}

/**
 * @param {AnyModel} model
 * @param {AbortSignal} signal
 * @returns {Host}
 */
function kernelHost(model, signal) {
  return {
    get: (key) => model.get(key),
    set(key, value) {
      model.set(key, value);
      model.save_changes();
    },
    watch: (key, listener, until) => listen(model, `change:${key}`, listener, until),
    ask(question, details) {
      // Every view of the widget hears every answer, so ids must differ among views too.
      const id = Math.random().toString(36);
      const answered = new AbortController();
      return new Promise((resolve, reject) => {
        const hear = (/** @type {{id: string, answer?: unknown, error?: string}} */ reply) => {
          if (reply.id !== id) return;
          answered.abort();
          if (reply.error) reject(new Error(reply.error));
          else resolve(reply.answer);
        };
        listen(model, "msg:custom", hear, AbortSignal.any([signal, answered.signal]));
        model.send({ id, question, details });
      });
    },
  };
}

/** @param {RenderProps} props */
function render({ model, el }) {
  let life = new AbortController();
  const mount = () => {
    life.abort();
    life = new AbortController();
    const scene = model.get("_scene");
    const host = kernelHost(model, life.signal);
    el.replaceChildren(
      scene.story ? createViewer(scene, STEPPER, host, life.signal) : createNotice(scene.notice),
    );
  };
  el.classList.add("clove-widget");
  model.on("change:_scene", mount);
  mount();
  return () => {
    model.off("change:_scene", mount);
    life.abort();
  };
}

export default { render };
