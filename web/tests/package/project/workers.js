// Has by_path.js run in a worker, or with ?service in a service worker.
const { port1, port2 } = new MessageChannel();
port1.onmessage = ({ data }) => (document.title = data);

if (new URL(import.meta.url).search === "?service") {
  await navigator.serviceWorker.register("by_path.js", { type: "module" });
  (await navigator.serviceWorker.ready).active.postMessage(0, [port2]);
} else {
  new Worker("by_path.js", { type: "module" }).postMessage(0, [port2]);
}
