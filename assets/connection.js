// Dash says nothing when a request fails. This asks a busy server again, and shows any other failure.
(function () {
  const BUSY_TRIES = 4;
  const UNREACHABLE = "The server cannot be reached. Reload the page when it is back.";
  const plainFetch = window.fetch.bind(window);
  let shown = null;

  function show(text) {
    const message = document.getElementById("message");
    if (!message) return;
    if (text || message.textContent === shown) message.textContent = text ?? "";
    shown = text;
  }

  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  window.fetch = async function (address, options) {
    if (!String(address).includes("_dash-update-component")) return plainFetch(address, options);
    for (let tries = 1; ; tries++) {
      const response = await plainFetch(address, options).catch((error) => {
        if (error.name !== "AbortError") show(UNREACHABLE);
        throw error;
      });
      if (response.ok) {
        if (tries > 1 || shown === UNREACHABLE) show(null);
        return response;
      }
      const answer = await response.clone().json().catch(() => ({}));
      show(answer.error ?? `The server answered ${response.status} ${response.statusText}.`);
      if (response.status !== 503 || tries === BUSY_TRIES) return response;
      await pause(tries * (500 + 500 * Math.random()));
    }
  };
})();
