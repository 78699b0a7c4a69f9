export function checked(response: Response): Response {
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response;
}

export async function fetchOk(url: URL, init?: RequestInit): Promise<Response> {
  return checked(await fetch(url, init));
}
