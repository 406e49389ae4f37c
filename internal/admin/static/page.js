// Keeps the status page current, in place. The server renders all of it.
import { morph } from "./morph.js";

const refreshEvery = 3_000;
const requestTimeout = 10_000;
const lostAfter = 15_000;

const localTime = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric",
  hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23", timeZoneName: "short",
});

let heard = Date.now();
let title = document.title;

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = localTime.format(new Date(time.dateTime));
    time.title = time.dateTime;
  }
}

function showContact() {
  const isLost = Date.now() - heard > lostAfter;
  const banner = document.getElementById("lost");
  if (isLost && banner.hidden) {
    document.getElementById("heard").textContent = localTime.format(heard);
  }
  banner.hidden = !isLost;
  document.title = isLost ? "Lost contact · fhir-operator" : title;
}

async function refresh() {
  const reply = await fetch(location.pathname, { cache: "no-store", signal: AbortSignal.timeout(requestTimeout) });
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok || !fresh.getElementById("verdict")) {
    throw new Error(`the answer, ${reply.status}, is not the status page`);
  }
  localize(fresh);
  morph(document.querySelector("main"), fresh.querySelector("main"));
  title = fresh.title;
  heard = Date.now();
  showContact();
}

async function keepCurrent() {
  await refresh().catch(console.warn);
  setTimeout(keepCurrent, refreshEvery);
}

// The clipboard's own API is missing on plain HTTP, which is how a Pod is often reached.
function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".command button")) {
    copy(target);
  }
});
document.addEventListener("visibilitychange", showContact); // A hidden tab's timers are held back.
localize(document);
setInterval(showContact, 1_000);
setTimeout(keepCurrent, refreshEvery);
