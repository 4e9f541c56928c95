//! Tags that follow the spec without costing anyone else theirs.

#[derive(Clone, Debug, Default)]
pub(crate) struct Tags {
    wanted: Vec<String>,
    /// Every tag that we may have set. A tag outside this is someone else's, and stays.
    ours: Vec<String>,
}

impl Tags {
    pub(crate) fn new(wanted: impl IntoIterator<Item = String>, ours: &[String]) -> Self {
        Self { wanted: Self::unique(wanted), ours: ours.to_vec() }
    }

    /// Without repeats, in the order of first mention.
    pub(crate) fn unique(tags: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        tags.into_iter().filter(|tag| seen.insert(tag.clone())).collect()
    }

    pub(crate) fn wanted(&self) -> &[String] {
        &self.wanted
    }

    /// For a create request, which older clouds refuse if it mentions tags at all.
    pub(crate) fn if_any(&self) -> Option<&[String]> {
        Some(self.wanted()).filter(|tags| !tags.is_empty())
    }

    /// The whole new list, if `current` needs changing.
    pub(crate) fn correct(&self, current: &[String]) -> Option<Vec<String>> {
        let stays = |tag: &&String| self.wanted.contains(tag) || !self.ours.contains(tag);
        let new = Self::unique(current.iter().filter(stays).chain(&self.wanted).cloned());
        (new != Self::unique(current.to_vec())).then_some(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn only_our_own_tags_come_and_go() {
        let tags = Tags::new(words("kept added"), &words("kept added retired"));
        assert_eq!(tags.correct(&words("policy retired kept")), Some(words("policy kept added")));
        assert_eq!(tags.correct(&words("added policy kept")), None);
    }
}
