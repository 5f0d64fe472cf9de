import { render } from "preact";
import { App } from "./App";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/data.css";

const root = document.getElementById("app");
if (root) render(<App />, root);
