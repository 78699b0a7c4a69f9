// Preloaded in the tests, so that Next.js does not ask the internet for news of itself.
const { fetch } = globalThis;

globalThis.fetch = (resource, options) =>
  /^https?:\/\/(?!127\.0\.0\.1[:/]|localhost[:/])/.test(resource.url ?? resource)
    ? Promise.reject(new Error("the tests are offline"))
    : fetch(resource, options);
