// The submit form. Its draft is kept in this tab's sessionStorage, so it outlasts a visit to
// another page, a reload and a restart of the server. Signing out clears that storage.
//
// `key` is the draft's idempotency key. The server queues one job for a key, however often the
// draft is sent. It changes with the draft, and after the draft's job has been shown.
const PREFIX = "warpwatch-draft-";
const draft = { text: load("text"), key: load("key"), files: load("files") ?? [] };
let additions = Promise.resolve();

function load(part) {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + part));
  } catch {
    return null;
  }
}

function save(part, value) {
  try {
    sessionStorage.setItem(PREFIX + part, JSON.stringify(value));
    return true;
  } catch {
    return false; // Storage is full or switched off, so this part lasts until a reload.
  }
}

function renewKey() {
  draft.key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  save("key", draft.key);
}

function setText(text) {
  draft.text = text;
  save("text", text);
  renewKey();
}

// If the files do not fit, the largest are stored without contents, to ask for them after a reload.
function setFiles(files) {
  draft.files = files;
  const stored = files.map((file) => ({ ...file }));
  const bySize = stored.toSorted((a, b) => a.size - b.size);
  while (!save("files", stored) && bySize.length) delete bySize.pop().base64;
  renewKey();
}

function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.replace(/^data:([^,]*,)?/, ""));
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}

// Returns a sentence if the file cannot be added. It replaces an earlier file of the same name.
async function addFile(file, maxBytes) {
  const { name, size } = file;
  const base64 = size > maxBytes ? "" : await readBase64(file).catch(() => null);
  if (base64 === null) return `${name} cannot be read. For a folder, use warpwatch submit.`;
  const others = draft.files.filter((other) => other.name !== name);
  if (others.reduce((total, other) => total + other.size, size) > maxBytes) {
    return `${name} was not added, because a job's files may have ${maxBytes / 2 ** 20} MiB in all.`;
  }
  setFiles([...others, { name, size, base64 }]);
  return "";
}

function element(name, properties) {
  return Object.assign(document.createElement(name), properties);
}

function showFiles(list) {
  const items = draft.files.map((file) => {
    const item = element("li");
    const onclick = () => {
      setFiles(draft.files.filter((other) => other !== file));
      showFiles(list);
    };
    const remark = isLost(file)
      ? { className: "ww-toned ww-worse", textContent: "Too large to keep. Add it again." }
      : { className: "ww-faint", textContent: `${file.size.toLocaleString("en")} bytes` };
    item.append(
      element("span", { textContent: file.name }),
      element("span", remark),
      element("button", { type: "button", textContent: "Remove", ariaLabel: `Remove ${file.name}`, onclick }),
    );
    return item;
  });
  list.replaceChildren(...items);
}

function isLost(file) {
  return file.base64 === undefined;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const [form, text, chooser, list, problem] = ["form", "textarea", "input", "ul", "p"].map((name) =>
    parentElement.querySelector(name),
  );
  draft.text ??= data.example;
  if (!draft.key) renewKey();
  if (text.value !== draft.text) text.value = draft.text;
  showFiles(list);

  text.oninput = () => setText(text.value);
  chooser.onchange = () => {
    const chosen = [...chooser.files];
    chooser.value = ""; // Otherwise choosing the same file again, after an edit, would do nothing.
    additions = additions.then(async () => {
      const problems = [];
      for (const file of chosen) problems.push(await addFile(file, data.maxBytes));
      problem.textContent = problems.join(" ").trim();
      if (draft.files.length && draft.text === data.example) setText((text.value = ""));
      showFiles(list);
    });
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    await additions;
    const lost = draft.files.find(isLost);
    problem.textContent = lost ? `Add ${lost.name} again, or remove it.` : "";
    if (!lost) setTriggerValue("draft", { ...draft });
  };
  return () => new URLSearchParams(location.search).has("job") && renewKey();
}
