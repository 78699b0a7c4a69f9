"use client";
// The server imports this too, to render it.
import { useEffect } from "react";

import { show } from "../../migrated/show.js";

export default function Page() {
  useEffect(show, []);
  return null;
}
