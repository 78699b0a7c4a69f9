const sendPart = (part) => postMessage({ part });

/** The worker's half of `answerOf`: posts what `answer` makes of each request. That can send parts of it ahead. */
export function servePage(answer) {
  onmessage = ({ data }) =>
    answer(data, sendPart).then(
      (result) => postMessage({ result }),
      (error) => postMessage({ error: `${error?.message ?? error}` }),
    );
}
