// Keeps the visitor's token for their next visit. A cookie would also go to the host's other ports.
const NAME = "warpwatch-token";

export default function ({ data, setStateValue }) {
  const tell = (token) => setStateValue("kept", { token, at: Math.random() });
  let token = "";
  try {
    // An order is obeyed once, or this tab would undo a later sign-out in another.
    if (data?.order && data.order !== window.warpwatchOrder) {
      window.warpwatchOrder = data.order;
      if (data.keep) localStorage.setItem(NAME, data.keep);
      else localStorage.removeItem(NAME);
    }
    token = localStorage.getItem(NAME) ?? "";
  } catch {
    // Storage is switched off, so a sign-in lasts until the page is loaded again.
  }
  // Each answer makes the page run again, so there is none where nothing would come of it.
  if (data?.tell && (data.tell === "always" || token)) tell(token);
  window.onstorage = (event) => [NAME, null].includes(event.key) && tell(event.newValue ?? "");
}
