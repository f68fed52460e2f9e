// Gives the lines of boxes.vert their class's colour.
flat in int detection;

void main() {
    colour = colour_of(detection);
}
