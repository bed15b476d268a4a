// Stores the visitor's token for their next visit. It uses localStorage, because a cookie would
// also be sent to the other ports of the host.
//
// `data` is a command from visitor.py. {id, store} stores a token, or removes it if it is empty.
// {reply} asks for the stored token.
const STORAGE_KEY = "warpwatch-token";

function storedToken() {
  try {
    return localStorage.getItem(STORAGE_KEY) ?? "";
  } catch {
    return "";
  }
}

function store(token) {
  try {
    if (token) localStorage.setItem(STORAGE_KEY, token);
    else localStorage.removeItem(STORAGE_KEY);
  } catch {
    // Storage is switched off, so a sign-in lasts until the page is loaded again.
  }
}

// sessionStorage holds the visitor's drafts, which the browser's next user must not see.
function leave() {
  try {
    sessionStorage.clear();
  } finally {
    location.reload();
  }
}

export default function ({ data, setStateValue }) {
  const reply = () =>
    setStateValue("reply", { token: storedToken(), session: data.session, at: Math.random() });
  // Each command runs only once. Otherwise this tab would undo a later sign-out in another tab.
  if (data.id && data.id !== window.warpwatchCommandId) {
    window.warpwatchCommandId = data.id;
    store(data.store);
  }
  // A reply makes the page run again, so none is sent when it would change nothing.
  if (data.reply === "always" || (data.reply && storedToken())) reply();

  // Signing out does not involve the server, which may be unreachable. The reload discards this
  // tab's session, and every copy of the token that Streamlit would send again on reconnecting.
  window.onclick = (event) => {
    if (event.target.closest?.("button.ww-sign-out")) {
      store("");
      leave();
    }
  };
  const followOtherTabs = () => (storedToken() ? reply() : leave());
  window.onstorage = (event) => [STORAGE_KEY, null].includes(event.key) && followOtherTabs();
  // A page that the Back button restores has missed the storage events.
  window.onpageshow = (event) => event.persisted && (storedToken() ? reply() : location.reload());
}
