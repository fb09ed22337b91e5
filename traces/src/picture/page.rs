//! The page: one file with its style, its script and the runs' data.

use super::Picture;

/// The scripts share one scope. The last one starts the page.
const SCRIPTS: &[&str] = &[
    include_str!("page/text.js"),
    include_str!("page/run.js"),
    include_str!("page/choices.js"),
    include_str!("page/view.js"),
    include_str!("page/links.js"),
    include_str!("page/plot.js"),
    include_str!("page/arrows.js"),
    include_str!("page/sequence.js"),
    include_str!("page/queues.js"),
    include_str!("page/finding.js"),
    include_str!("page/inspector.js"),
    include_str!("page/time.js"),
    include_str!("page/panel.js"),
    include_str!("page/main.js"),
];

/// One self-contained page, with the runs side by side. It loads nothing, and its policy forbids it to.
pub fn page(runs: &[Picture]) -> String {
    let data = serde_json::to_string(runs).expect("a picture's maps have numbers for keys");
    // All that users wrote is in the data, which only `<` could end early. The script shows it as text.
    let data = data.replace('<', "\\u003c");
    let (frame, style, script) =
        (include_str!("page/frame.html"), include_str!("page/style.css"), SCRIPTS.concat());
    format!(
        "{frame}<style>\n{style}</style>\n<script type=\"application/json\" id=\"data\">{data}</script>\n\
         <script>\n\"use strict\";\n{script}</script>\n"
    )
}
