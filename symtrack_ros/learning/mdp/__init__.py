"""The tracking MDP of any vehicle and reduction, and the learners that solve it."""
