use roxmltree::{Document, Node};

use crate::scheduler::Unavailable;
use crate::text::one_line;

/// The document with this root, without what a site's wrapper printed around it. With qmaster
/// down, qstat can exit 0 and print another.
pub fn document<'a>(output: &'a str, root: &str) -> Result<Document<'a>, Unavailable> {
    let closing = format!("</{root}>");
    let range = output.find(&format!("<{root}")).zip(output.rfind(&closing));
    let text = range.and_then(|(start, end)| output.get(start..end + closing.len()));
    let text =
        text.ok_or_else(|| Unavailable(format!("qstat did not list jobs: {}", one_line(output))))?;
    Document::parse(text).map_err(|error| Unavailable(format!("qstat's XML is broken: {error}")))
}

pub fn all<'a, 'input>(
    node: Node<'a, 'input>,
    name: &'a str,
) -> impl Iterator<Item = Node<'a, 'input>> {
    node.descendants().filter(move |found| found.has_tag_name(name))
}

pub fn text<'a>(node: Node<'a, '_>, child: &str) -> Option<&'a str> {
    node.children().find(|found| found.has_tag_name(child))?.text()
}
