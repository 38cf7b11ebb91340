import { autocompletion, type CompletionSource } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import type { Extension, Text } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tagHighlighter, tags } from "@lezer/highlight";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Grammar, nextToken } from "./grammars";
import "./editor.css";

/** Lines and columns count from 1, in characters. */
type Flaw = { line: number; column: number; length: number; message: string };

type Props = {
  label: string;
  text: string;
  onEdit: (text: string) => void;
  grammar: Grammar;
  lines: number;
  hint?: string;
  complete?: CompletionSource;
  flaw?: Flaw;
  /** Ctrl or Cmd with Enter. */
  onSubmit?: () => void;
};

const TAGS = { keyword: tags.keyword, signal: tags.variableName, value: tags.literal, comment: tags.comment };

/** Tab only steps through a snippet's fields, so that the keyboard can always move on. */
export function Editor(props: Props) {
  const { text, flaw, lines } = props;
  const box = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>();
  const latest = useRef(props);
  const typed = useRef(text);
  latest.current = props;
  useLayoutEffect(() => {
    const onEdit = EditorView.updateListener.of(({ docChanged, state }) => {
      if (!docChanged) return;
      typed.current = state.doc.toString();
      latest.current.onEdit(typed.current);
    });
    const extensions = [onEdit, behaviour(() => latest.current)];
    view.current = new EditorView({ doc: typed.current, extensions, parent: box.current ?? undefined });
    return () => view.current?.destroy();
  }, []);
  useLayoutEffect(() => {
    const editor = view.current;
    if (editor && text !== typed.current)
      editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: text } });
  }, [text]);
  useLayoutEffect(() => {
    const editor = view.current;
    editor?.dispatch(setDiagnostics(editor.state, flaw ? [diagnostic(editor.state.doc, flaw)] : []));
  }, [flaw]);
  return <div ref={box} class="editor" style={{ "--lines": String(lines) }} />;
}

function behaviour(props: () => Props): Extension {
  const { label, grammar, hint = "", complete } = props();
  const submit = () => {
    props().onSubmit?.();
    return true;
  };
  const language = StreamLanguage.define({
    tokenTable: TAGS,
    token(stream) {
      const { length, kind } = nextToken(grammar, stream.string.slice(stream.pos));
      stream.pos += length;
      return kind;
    },
  });
  return [
    language,
    syntaxHighlighting(
      tagHighlighter(Object.entries(TAGS).map(([kind, tag]) => ({ tag, class: `code-${kind}` }))),
    ),
    complete
      ? autocompletion({
          override: [complete],
          icons: false,
          maxRenderedOptions: 10,
          activateOnCompletion: ({ type }) => type === "property" || type === "opening",
        })
      : [],
    keymap.of([{ key: "Mod-Enter", run: submit }, ...defaultKeymap, ...historyKeymap]),
    history(),
    lineNumbers(),
    bracketMatching(),
    hint ? placeholder(hint) : [],
    EditorView.lineWrapping,
    EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" }),
  ];
}

function diagnostic(doc: Text, { line, column, length, message }: Flaw): Diagnostic {
  const row = doc.line(Math.max(1, Math.min(line, doc.lines)));
  // The editor counts UTF-16 units, of which a character may take two.
  const offset = (characters: number) => row.from + [...row.text].slice(0, characters).join("").length;
  return {
    from: offset(column - 1),
    to: offset(column - 1 + Math.max(1, length)),
    severity: "error",
    message,
  };
}
