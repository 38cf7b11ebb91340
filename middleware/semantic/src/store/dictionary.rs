//! Interns RDF terms: each is stored once, under a number.

use std::sync::Arc;

use oxigraph::model::{BlankNode, Literal, NamedNode, Term, TermRef, vocab::xsd};

use crate::chunked::ChunkedMap;
use crate::view::hash;

pub(super) type TermId = u32;

/// How many terms share one allocation. A new term copies at most this many.
const PAGE: usize = 256;

/// A copy-on-write term dictionary. A term stays until the dictionary is built anew.
#[derive(Clone, Default)]
pub(super) struct Dictionary {
    pages: Vec<Arc<Page>>,
    /// The hash of each term, with its number.
    ids: ChunkedMap<(u32, TermId), ()>,
}

#[derive(Clone, Default)]
struct Page {
    text: String,
    /// Each term's kind, and where its text ends.
    terms: Vec<(Kind, usize)>,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Kind {
    Iri,
    Blank,
    Text,
    /// With the number of the datatype.
    Typed(TermId),
    /// With the number of the language tag, which is held as text.
    Tagged(TermId),
}

fn short_hash(kind: Kind, text: &str) -> u32 {
    (hash((kind, text)) >> 16) as u32
}

/// A term's kind and text. `id_of` numbers its datatype or its language tag.
fn parts(term: TermRef<'_>, id_of: impl FnOnce(Kind, &str) -> Option<TermId>) -> Option<(Kind, &str)> {
    Some(match term {
        TermRef::NamedNode(node) => (Kind::Iri, node.as_str()),
        TermRef::BlankNode(node) => (Kind::Blank, node.as_str()),
        TermRef::Literal(literal) => match literal.language() {
            Some(language) => (Kind::Tagged(id_of(Kind::Text, language)?), literal.value()),
            None if literal.datatype() == xsd::STRING => (Kind::Text, literal.value()),
            None => (Kind::Typed(id_of(Kind::Iri, literal.datatype().as_str())?), literal.value()),
        },
    })
}

impl Dictionary {
    pub fn id(&self, term: TermRef<'_>) -> Option<TermId> {
        let (kind, text) = parts(term, |kind, text| self.find(kind, text))?;
        self.find(kind, text)
    }

    pub fn intern(&mut self, term: TermRef<'_>) -> TermId {
        let (kind, text) = parts(term, |kind, text| Some(self.add(kind, text))).expect("`add` cannot fail");
        self.add(kind, text)
    }

    pub fn term(&self, id: TermId) -> Term {
        match self.entry(id) {
            (Kind::Iri, text) => NamedNode::new_unchecked(text).into(),
            (Kind::Blank, text) => BlankNode::new_unchecked(text).into(),
            (Kind::Text, text) => Literal::new_simple_literal(text).into(),
            (Kind::Typed(datatype), text) => Literal::new_typed_literal(text, self.iri(datatype)).into(),
            (Kind::Tagged(tag), text) => {
                Literal::new_language_tagged_literal_unchecked(text, self.entry(tag).1).into()
            }
        }
    }

    /// For the number of a term that is known to be an IRI.
    pub fn iri(&self, id: TermId) -> NamedNode {
        NamedNode::new_unchecked(self.entry(id).1)
    }

    fn entry(&self, id: TermId) -> (Kind, &str) {
        let (page, at) = (&self.pages[id as usize / PAGE], id as usize % PAGE);
        let (start, (kind, end)) =
            (at.checked_sub(1).map_or(0, |before| page.terms[before].1), page.terms[at]);
        (kind, &page.text[start..end])
    }

    fn find(&self, kind: Kind, text: &str) -> Option<TermId> {
        let wanted = short_hash(kind, text);
        let alike = self.ids.iter_from((wanted, 0)).take_while(|((own, _), ())| *own == wanted);
        alike.map(|((_, id), ())| *id).find(|id| self.entry(*id) == (kind, text))
    }

    fn add(&mut self, kind: Kind, text: &str) -> TermId {
        if let Some(id) = self.find(kind, text) {
            return id;
        }
        if self.pages.last().is_none_or(|page| page.terms.len() == PAGE) {
            self.pages.push(Arc::default());
        }
        let number = self.pages.len() - 1;
        let page = Arc::make_mut(&mut self.pages[number]);
        let id = (number * PAGE + page.terms.len()) as TermId;
        page.text.push_str(text);
        page.terms.push((kind, page.text.len()));
        if page.terms.len() == PAGE {
            page.text.shrink_to_fit();
        }
        self.ids.insert((short_hash(kind, text), id), ());
        id
    }
}
