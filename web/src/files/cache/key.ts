/** What S3, Cloud Storage, CloudFront and other CDNs put into a query to grant access for a time. */
const SIGNATURE =
  /^(x-(amz|goog|oss)-.*|.*access(key)?id|signature|sig|expires|policy|key-?pair-id|keyname|hmac|hdnts|__token__)$/i;
/** The fields of an Azure signature, which are too short to mean that without `sig`. */
const AZURE = /^s(v|s|rt?|pr?|t|e|ip?|es|dd|k(oid|tid|t|e|s|v))$/;
const TOKEN = /^((access|auth)[-_]?)?token$/i;
/** Where the path names no file, a token may be what does. */
const FILE_NAME = /\.(onnx\w*|data|bin)$/i;

/** The URL without its signature: the same for every grant of access to one file, and different for any other file. */
export function keyOf(address: string | URL): string {
  const url = new URL(address);
  const isSignature = (name: string) =>
    SIGNATURE.test(name) ||
    (AZURE.test(name) && url.searchParams.has("sig")) ||
    (TOKEN.test(name) && FILE_NAME.test(url.pathname));
  const fields = url.search.slice(1).split("&");
  url.search = fields.filter((field) => !isSignature(field.split("=")[0] ?? "")).join("&");
  url.hash = "";
  return url.href;
}
