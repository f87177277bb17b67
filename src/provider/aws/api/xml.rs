//! AWS's replies as a plain tree. A missing element reads as empty, so no reply can trip a reader.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

/// Far beyond any real reply; keeps the recursive drop of a tree within the stack.
const DEEPEST: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Node {
    name: String,
    text: String,
    children: Vec<Node>,
}

static MISSING: Node = Node {
    name: String::new(),
    text: String::new(),
    children: Vec::new(),
};

impl Node {
    /// The root element, or None if this is not a whole XML document.
    pub fn parse(document: &str) -> Option<Self> {
        let mut reader = Reader::from_str(document);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Self> = Vec::new();
        loop {
            let text = match reader.read_event().ok()? {
                Event::Start(start) if open.len() < DEEPEST => {
                    let name = String::from_utf8_lossy(start.local_name().as_ref()).into_owned();
                    open.push(Self {
                        name,
                        ..Self::default()
                    });
                    continue;
                }
                Event::End(_) => {
                    let closed = open.pop()?;
                    match open.last_mut() {
                        Some(parent) => parent.children.push(closed),
                        None => return Some(closed),
                    }
                    continue;
                }
                Event::Start(_) | Event::Eof => return None,
                Event::Text(text) => text.decode().ok()?.into_owned(),
                Event::CData(text) => text.decode().ok()?.into_owned(),
                Event::GeneralRef(name) => unescape(&format!("&{};", name.decode().ok()?))
                    .ok()?
                    .into_owned(),
                _ => continue,
            };
            if let Some(element) = open.last_mut() {
                element.text.push_str(&text);
            }
        }
    }

    /// The first element at a path such as `placement/availabilityZone`.
    pub fn at(&self, path: &str) -> &Self {
        path.split('/').fold(self, |node, name| {
            node.children
                .iter()
                .find(|child| child.name == name)
                .unwrap_or(&MISSING)
        })
    }

    pub fn text(&self, path: &str) -> &str {
        self.at(path).text.trim()
    }

    pub fn present(&self, path: &str) -> Option<String> {
        match self.text(path) {
            "" => None,
            text => Some(text.into()),
        }
    }

    pub fn number(&self, path: &str) -> u64 {
        self.text(path).parse().unwrap_or(0)
    }

    /// The entries of the list at this path.
    pub fn items(&self, path: &str) -> &[Self] {
        &self.at(path).children
    }

    pub fn own_text(&self) -> &str {
        self.text.trim()
    }

    /// Keys and values, in whichever of its three spellings the service uses.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        let lower = self
            .items("tagSet")
            .iter()
            .map(|tag| (tag.text("key"), tag.text("value")));
        let upper = self.items("Tags").iter().chain(self.items("TagSet"));
        lower.chain(upper.map(|tag| (tag.text("Key"), tag.text("Value"))))
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags()
            .find(|(found, _)| *found == key)
            .map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_paths_lists_and_entities() {
        let document =
            "<?xml version=\"1.0\"?>\n<r xmlns=\"x\"><a><b> 1 &lt; 2 &#38; <![CDATA[<3]]></b></a>
            <tagSet><item><key>k</key><value/></item></tagSet></r>";
        let root = Node::parse(document).unwrap();
        assert_eq!(root.text("a/b"), "1 < 2 & <3");
        assert_eq!((root.tag("k"), root.tag("other")), (Some(""), None));
        assert_eq!((root.text("a/none/b"), root.items("none").len()), ("", 0));
    }

    #[test]
    fn refuses_what_is_cut_off_or_too_deep() {
        let deep = format!("{}{}", "<a>".repeat(100_000), "</a>".repeat(100_000));
        for document in [
            "",
            "Bad Gateway",
            "<a><b></b>",
            "<a></b>",
            "<a>&unknown;</a>",
            &deep,
        ] {
            assert!(Node::parse(document).is_none());
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn escaped_text_comes_back(text in "[!-~]{0,40}") {
            let document = format!("<a><b>{}</b></a>", quick_xml::escape::escape(text.as_str()));
            let root = Node::parse(&document).unwrap();
            prop_assert_eq!(root.text("b"), text);
        }
    }
}
