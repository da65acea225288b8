// Every page works without this. It adds confirmations, and keeps `data-swap` parts up to date.
const csrf = document.querySelector("[name=csrf]")?.value;
const lastSeen = new WeakMap([...document.querySelectorAll("[data-swap]")].map((part) => [part, part.innerHTML]));
let latest = 0;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

function swap(part, fresh) {
  if (!fresh || lastSeen.get(part) === fresh.innerHTML) return;
  lastSeen.set(part, fresh.innerHTML);
  const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
  part.replaceChildren(...fresh.childNodes);
  showLocalTimes(part);
  if (focused) [...part.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

async function refresh(url, options) {
  const mine = ++latest;
  const response = await fetch(url, { headers: { "X-CSRF-Token": csrf }, redirect: "error", ...options }).catch(() => null);
  const html = response?.ok ? await response.text() : null;
  if (mine !== latest) return;
  document.getElementById("stale").hidden = html !== null;
  const page = new DOMParser().parseFromString(html ?? "", "text/html");
  for (const part of document.querySelectorAll("[data-swap]")) swap(part, page.getElementById(part.id));
}

function afterTyping(form, act) {
  let timer;
  form?.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => act(new URLSearchParams(new FormData(form))), 250);
  });
}

afterTyping(document.querySelector("form[role=search]"), (query) => {
  history.replaceState(null, "", `?${query}`);
  refresh(location.href);
});

const editor = document.getElementById("editor");
afterTyping(editor, (body) => refresh(location.href, { method: "POST", body }));

let isUnsaved = editor?.hasAttribute("data-unsaved");
editor?.addEventListener("input", () => (isUnsaved = true));
addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  else isUnsaved = false;
});

addEventListener("keydown", (event) => {
  if (editor && event.key === "s" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    document.getElementById("save")?.click();
  } else if (event.key === "/" && !event.target.matches("input, textarea")) {
    event.preventDefault();
    document.querySelector("[type=search]")?.focus();
  }
});

if (document.body.hasAttribute("data-live")) {
  setInterval(() => document.hidden || !getSelection().isCollapsed || refresh(location.href), 2000);
}
showLocalTimes(document);
