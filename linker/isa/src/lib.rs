//! All that differs by architecture. It knows no layout.
