// A screenful of questions: are these faces these people?

import { decide, get, redraw } from "./api.js";
import { button, counted, element, emptyState, heading } from "./dom.js";
import { faceGrid, splitByPick, thumbnail } from "./faces.js";

export function questionsScreen() {
  const wrong = new Set();
  let skipped = [];

  return async function load() {
    const { questions, status } = await get("questions", { skip: JSON.stringify(skipped) });
    if (!questions.length && skipped.length) {
      skipped = [];
      return load();
    }
    if (!questions.length) {
      const why = status.names.length
        ? "More questions may come as you name more faces."
        : "Questions come once you have named someone.";
      const next = element("a", { href: "#unnamed" }, "Go to the unnamed people");
      return [status, emptyState("No questions", why, status.progress.unnamed > 0 && next)];
    }
    const allFaces = questions.flatMap((question) => question.faces);

    function answer() {
      const answers = questions.map((question) => {
        const [faces, others] = splitByPick(question.faces, wrong);
        return { person: question.person, faces, others };
      });
      decide("name", { answers }, startAfresh);
    }

    /** Answer, unless some faces are out of sight: then go past them to the button first. */
    function onenter() {
      if (cards.at(-1).getBoundingClientRect().bottom <= innerHeight) answer();
      else confirm.focus();
    }

    function startAfresh() {
      wrong.clear();
      scrollTo(0, 0);
    }

    function invert() {
      for (const face of allFaces) wrong[wrong.has(face.id) ? "delete" : "add"](face.id);
      redraw();
    }

    function skip() {
      skipped.push(...questions.map((question) => question.person));
      startAfresh();
      redraw();
    }

    function onchange() {
      const [right, others] = splitByPick(allFaces, wrong).map((ids) => ids.length);
      if (!others) confirm.textContent = right > 1 ? `Confirm all ${right}` : "Confirm";
      else if (!right) confirm.textContent = others > 1 ? `Reject all ${others}` : "Reject";
      else confirm.textContent = `Confirm ${right}, reject ${others}`;
    }

    function card({ person, faces, followers, examples }) {
      const opening = faces.length > 1 ? "Are these " : "Is this ";
      const made = element(
        "section.card.question",
        {},
        element(
          "div.title",
          {},
          examples.map(thumbnail),
          element("h2", {}, opening, element("bdi", {}, person), "?"),
        ),
        faceGrid(faces, {
          label: `${opening}${person}?`,
          picking: `Not ${person}`,
          picked: wrong,
          followers,
          crossesOut: true,
          onchange,
          onenter,
        }),
      );
      made.style.setProperty("--count", faces.length);
      return made;
    }

    const confirm = button("", answer, ".primary");
    const cards = questions.map(card);
    const settles = counted(
      questions.reduce((sum, question) => sum + question.settles, 0),
      "face",
    );
    cards[0].querySelector(".toggle").setAttribute("data-start", "");
    onchange();
    return [
      status,
      heading("Questions", `Click each face that is someone else. Your answer settles ${settles}.`),
      element("div.questions", {}, cards),
      element(
        "div.actions",
        {},
        confirm,
        button("Invert", invert, "", { "data-focus": "invert", title: "Swap right and wrong" }),
        status.progress.questions > questions.length && button("Skip", skip),
      ),
    ];
  };
}
