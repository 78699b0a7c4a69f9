/** The worker's half of `inWorker`: posts what `answer` makes of the page's request. */
export function servePage(answer) {
  onmessage = ({ data }) =>
    answer(data).then(
      (result) => postMessage({ result }),
      (error) => postMessage({ error: `${error?.message ?? error}` }),
    );
}
