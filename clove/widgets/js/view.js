// Makes the `View` that every part is given: the scene, the shared state, and a way to follow it.

/** @import { Host, Scene, View } from "./types.js" */

import { Timeline } from "./timeline.js";

/**
 * @param {Omit<View, "signal" | "follow">} base
 * @param {AbortSignal} signal
 * @returns {View}
 */
function following(base, signal) {
  return {
    ...base,
    signal,
    follow(keys, draw) {
      for (const key of keys) base.host.watch(key, draw, signal);
      draw();
    },
  };
}

/**
 * @param {Scene} scene
 * @param {Host} host
 * @param {AbortSignal} signal
 */
export function createView(scene, host, signal) {
  return following({ ...scene, host, timeline: new Timeline(scene.story), commands: {} }, signal);
}

/**
 * The same view, for a part that may be taken down sooner.
 * @param {View} view
 * @param {AbortSignal} signal
 */
export function within(view, signal) {
  return following(view, AbortSignal.any([view.signal, signal]));
}
