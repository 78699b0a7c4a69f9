/** As `fetch`, but an error status rejects. */
export async function download(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error(`cannot download ${url}: the server answered ${response.status}`);
  return response;
}
