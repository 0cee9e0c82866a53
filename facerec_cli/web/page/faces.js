// A grid of faces that can be picked with the mouse or the keyboard.

import { button, counted, element } from "./dom.js";
import { showPhoto } from "./photo.js";

export function thumbnail(id) {
  return element("img", { src: `faces/${id}`, alt: "", loading: "lazy", draggable: "false" });
}

/**
 * Make a grid that is one stop for the Tab key.
 *
 * `picked` is the set of the ids of the picked faces, which outlives the grid. `picking` says what
 * picking means to a screen reader, and `crossesOut` draws it as a rejection. `followers` counts,
 * for each face, the others that an answer about it settles.
 */
export function faceGrid(faces, { label, picking, picked, crossesOut, followers = [], onchange, onenter }) {
  let lastPicked = null;

  function pick(position, isRange) {
    const state = !picked.has(faces[position].id);
    const other = isRange ? (lastPicked ?? position) : position;
    for (let each = Math.min(position, other); each <= Math.max(position, other); each++) {
      picked[state ? "add" : "delete"](faces[each].id);
      toggles[each].setAttribute("aria-pressed", state);
    }
    lastPicked = position;
    onchange();
  }

  function onkeydown(event) {
    const position = toggles.indexOf(event.target);
    if (position < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const step = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -columns,
      ArrowDown: columns,
      Home: -position,
      End: toggles.length - 1 - position,
    }[event.key];
    if (step !== undefined) toggles[position + step]?.focus();
    else if (event.key.toLowerCase() === "p") showPhoto(faces[position].id);
    else if (event.key !== "Enter" || !onenter) return;
    else if (!event.repeat) onenter(); // a key that is held must not answer unseen screens
    event.preventDefault();
  }

  function onfocusin({ target }) {
    if (!toggles.includes(target)) return;
    for (const toggle of toggles) toggle.tabIndex = toggle === target ? 0 : -1;
  }

  const toggles = faces.map((face, position) =>
    button(thumbnail(face.id), (event) => pick(position, event.shiftKey), ".toggle", {
      "aria-pressed": String(picked.has(face.id)),
      "aria-label": `${picking}: face ${position + 1}, in ${face.file}`,
      "data-focus": `face ${face.id}`,
      tabindex: position ? -1 : 0,
    }),
  );
  const tiles = faces.map((face, position) =>
    element(
      "div.face",
      { "data-face": face.id },
      toggles[position],
      followers[position] > 0 &&
        element(
          "span.badge",
          { title: `${counted(followers[position], "similar face")} will follow this one` },
          `+${followers[position].toLocaleString("en")}`,
        ),
      button("", () => showPhoto(face.id), ".expand", {
        tabindex: -1,
        title: "Show the photo (P)",
        "aria-label": `Show the photo ${face.file}`,
      }),
    ),
  );
  const grid = element(
    crossesOut ? "div.faces.crosses-out" : "div.faces",
    { role: "group", "aria-label": label, onkeydown, onfocusin },
    tiles,
  );
  return grid;
}

/** Split faces into the ids of those that are not picked, and of those that are. */
export function splitByPick(faces, picked) {
  const ids = faces.map((face) => face.id);
  return [ids.filter((id) => !picked.has(id)), ids.filter((id) => picked.has(id))];
}
