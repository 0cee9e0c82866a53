// Choose the screen, keep the header current, and handle the keys that work everywhere.

import { announce, complain, decide, events, get, isBusy, redraw, shown } from "./api.js";
import { button, counted, element, emptyState, fill } from "./dom.js";
import { thumbnail } from "./faces.js";
import { peopleScreen, personScreen } from "./people.js";
import { questionsScreen } from "./questions.js";
import { unnamedScreen } from "./unnamed.js";

const SCAN_POLL_MILLISECONDS = 250;
const POLL_MILLISECONDS = 2000;

// Each makes a screen: a function that resolves to the server's status and the screen's elements.
const SCREENS = {
  unnamed: { tab: 0, make: () => unnamedScreen(false) },
  ignored: { tab: 0, make: () => unnamedScreen(true) },
  questions: { tab: 1, make: questionsScreen },
  people: { tab: 2, make: peopleScreen },
  person: { tab: 2, make: (name) => personScreen(decodeURIComponent(name)) },
};

const main = document.querySelector("main");
const tabs = [...document.querySelectorAll("nav a")];
const undoButton = document.querySelector("#undo");
const keysDialog = document.querySelector("#keys");

let latest = null; // the server's status
let screen = { address: null };
let drawings = 0;

function showStatus(status) {
  const before = latest;
  latest = status;
  if (!status.progress) return;
  const { named, unnamed, groups, questions } = status.progress;
  const share = named / (named + unnamed || 1);
  fill(
    document.querySelector("#progress"),
    named + unnamed > 0 && [
      element("strong", {}, `${Math.floor(100 * share)}% named`),
      ` ${counted(unnamed, "face")} left${groups ? ` in ${counted(groups, "group")}` : ""}`,
      status.undo && " · saved",
    ],
  );
  document.querySelector("#meter div").style.width = `${100 * share}%`;
  [groups, questions, status.names.length].forEach((count, position) => {
    tabs[position].lastElementChild.textContent = count ? count.toLocaleString("en") : "";
  });
  undoButton.disabled = !status.undo;
  undoButton.title = status.undo ? `Undo: ${status.undo}` : "";
  if (before?.revision !== status.revision) {
    fill(document.querySelector("#names"), status.names.map((value) => element("option", { value })));
  }
  if (!before?.progress) showUnreadable(status.unreadable);
}

function showUnreadable({ count, examples }) {
  const dismiss = button("Dismiss", () => summary.parentElement.remove(), ".link");
  const summary = element("summary", {}, `${counted(count, "file")} could not be read`, dismiss);
  const lines = [...examples, count > examples.length && "and more, which the terminal lists"];
  const list = element("ul", {}, lines.filter(Boolean).map((line) => element("li", {}, line)));
  fill(document.querySelector("#notices"), count > 0 && element("details", {}, summary, list));
}

/** Show how far the scan is. Its elements are kept, so that nothing flickers. */
function showScan({ title: step, done, total, faces }) {
  if (!main.querySelector(".scan")) {
    const parts = [element("progress"), element("p.tally"), element("div.found")];
    const hint = "Each photo is read only once. You can stop at any time, and go on later.";
    const state = emptyState("", hint);
    state.classList.add("scan");
    state.firstChild.after(...parts);
    fill(main, state);
  }
  const [title, bar, tally, found] = main.querySelector(".scan").children;
  title.textContent = step;
  bar.setAttribute("aria-label", step);
  if (total) Object.assign(bar, { max: total, value: done });
  else bar.removeAttribute("value");
  tally.textContent = total ? `${done.toLocaleString("en")} of ${total.toLocaleString("en")}` : "";
  if (found.dataset.faces !== String(faces)) fill(found, faces.map(thumbnail));
  found.dataset.faces = faces;
}

async function draw() {
  if (!latest?.progress) return;
  const drawing = ++drawings;
  const isNew = screen.address !== location.hash;
  try {
    if (isNew) {
      const [name, argument] = location.hash.slice(1).split("/");
      const { tab, make } = Object.hasOwn(SCREENS, name) ? SCREENS[name] : SCREENS.unnamed;
      screen = { address: location.hash, load: make(argument) };
      tabs.forEach((link, position) => (link.ariaCurrent = position === tab ? "page" : null));
    }
    const [status, ...content] = await screen.load();
    if (drawing !== drawings) return;
    shown.revision = status.revision;
    const { named, unnamed, ignored } = status.progress;
    const where = `There is no face in the ${counted(status.progress.photos, "file")} that could be read.`;
    replaceScreen(named + unnamed + ignored ? content : emptyState("No faces were found", where), isNew);
  } catch (error) {
    complain(error.message);
  }
}

/** Put new elements on the screen, and give the focus to the one that takes the old one's place. */
function replaceScreen(content, isNew) {
  const old = document.activeElement;
  const mayMoveFocus = isNew || old === document.body || main.contains(old);
  const card = [...main.querySelectorAll(".group")].indexOf(old.closest(".group"));
  fill(main, content);
  document.title = `${main.querySelector("h1").textContent} – facerec`;
  if (isNew) scrollTo(0, 0);
  if (!mayMoveFocus || document.querySelector("dialog[open]")) return;
  const successor =
    !isNew &&
    (main.querySelector(`[data-focus="${old.dataset.focus}"]`) ??
      main.querySelector(`[data-focus="name ${card}"]`));
  if (successor) successor.focus({ preventScroll: card < 0 });
  else {
    const start = main.querySelector("[data-start]") ?? (!isNew && main.querySelector(".toggle"));
    (start || main.querySelector("h1")).focus({ preventScroll: true });
  }
}

async function poll() {
  try {
    if (!isBusy()) {
      const revision = shown.revision;
      const { status } = await get("status");
      if (status.scan) showScan(status.scan);
      else if (screen.address === null) await draw();
      else if (status.revision > revision && revision === shown.revision && !isBusy()) offerRefresh();
    }
  } catch (error) {
    complain(error.message);
  }
  setTimeout(poll, latest?.scan ? SCAN_POLL_MILLISECONDS : POLL_MILLISECONDS);
}

/** Say that the screen is out of date. Drawing it unasked could swap faces under a click. */
function offerRefresh() {
  if (document.querySelector("#stale")) return;
  const text = "Names were changed in another tab, or by a command.";
  const notice = element("p", { id: "stale", role: "alert" }, text, button("Refresh", redraw));
  document.querySelector("#notices").append(notice);
}

function undo() {
  if (latest?.undo) decide("undo", {});
  else announce("There is nothing to undo.");
}

function onkeydown(event) {
  const field = event.target.closest("input");
  const isCommand = event.ctrlKey || event.metaKey;
  // A key that is held must not answer the screens that follow.
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  if (event.altKey || event.repeat || document.querySelector("dialog[open]:not(.photo)")) return;
  if (event.key === "z" && (field ? isCommand && !field.value : true)) undo();
  else if (isCommand || document.querySelector("dialog[open]")) return;
  else if (field && event.key === "Escape") (field.form?.querySelector(".toggle") ?? tabs[2]).focus();
  else if (field) return;
  else if (event.key === "?") keysDialog.showModal();
  else if (["1", "2", "3"].includes(event.key)) tabs[event.key - 1].click();
  else return;
  event.preventDefault();
}

events.addEventListener("status", ({ detail }) => showStatus(detail));
events.addEventListener("change", ({ detail: waits }) => {
  document.querySelector("#stale")?.remove();
  waits.push(draw());
});
addEventListener("hashchange", redraw);
addEventListener("keydown", onkeydown);
// The second half of a double click would land on the screen that the first half brought up.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest(".actions button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
undoButton.addEventListener("click", undo);
document.querySelector("#show-keys").addEventListener("click", () => keysDialog.showModal());
poll();
