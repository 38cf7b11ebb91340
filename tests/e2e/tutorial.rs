//! The tutorial and the cookbook print what they show.

use crate::pages::Page;
use crate::terminal::follow;

#[test]
fn the_tutorial_prints_what_it_shows() {
    assert!(follow(Page::read("docs/tutorial.md")) >= 10);
}

#[test]
fn each_recipe_of_the_cookbook_prints_what_it_shows() {
    let cookbook = Page::read("docs/cookbook.md");
    let recipes: Vec<_> = cookbook.text.split("\n## ").skip(1).collect();
    assert!(recipes.len() >= 20);
    for recipe in recipes {
        assert!(follow(Page { name: cookbook.name.clone(), text: recipe.to_owned() }) > 0, "{recipe}");
    }
}
