import { render } from "preact";
import "./styles/fonts.css";
import "./styles/tokens.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/tables.css";
import { App } from "./shell/App";

const root = document.getElementById("app");
if (root) render(<App />, root);
