/** A file of web/dist: a script as its text, and a module gzipped, in base64. */
declare module "contents:*" {
  const contents: string;
  export default contents;
}
